"""Register a study before its data exist, then let the registration judge them."""

from typing import TYPE_CHECKING

from beforehand.errors import Refusal
from beforehand.lazy import lazy_names
from beforehand.version import __version__ as __version__

if TYPE_CHECKING:
    from beforehand.result import Result
    from beforehand.study.demo import demo
    from beforehand.study.review.status import status
    from beforehand.study.share.verify import verify_bundle
    from beforehand.study.study import Study
else:
    __getattr__ = lazy_names(
        __name__,
        Result="result",
        Study="study.study",
        demo="study.demo",
        status="study.review.status",
        verify_bundle="study.share.verify",
    )

__all__ = ["Refusal", "Result", "Study", "demo", "status", "verify_bundle"]
