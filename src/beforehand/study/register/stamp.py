"""The verb `stamp`, which has a timestamp authority sign the ledger's latest entry."""

from pathlib import Path

import certifi

from beforehand.audit.results import Stamp
from beforehand.errors import Refusal
from beforehand.ledger.events import Stamped
from beforehand.ledger.timestamps import attest, read_roots, request_token
from beforehand.ledger.writer import Writer


def read_certificates(path: str | Path | None) -> bytes:
    """Read a PEM file of root certificates; by default, the public ones that browsers trust."""
    pem = Path(path or certifi.where()).read_bytes()
    if not read_roots(pem):
        raise Refusal(f"{path} holds no certificate; give the authority's root as a PEM file")
    return pem


def stamp(writer: Writer, authority: str, roots: bytes) -> Stamp:
    head, history = writer.entries[-1].hash, writer.history
    token = request_token(head, authority)
    if not (attested := attest(token, head, read_roots(roots))):
        raise Refusal(
            f"the timestamp from {authority} does not verify under a known root; "
            "give that authority's root with --certificate FILE"
        )
    stem = f"frozen/stamp-{len(history.of(Stamped)) + 1}"
    # Not .pem, which many a .gitignore leaves out for fear of private keys.
    event = Stamped(token=f"{stem}.tsr", root=f"{stem}.root")
    writer.stage(event.token).write_bytes(token)
    writer.stage(event.root).write_bytes(attested.root)
    writer.append(event)
    return Stamp(
        time=attested.time,
        authority=attested.authority,
        events=len(writer.entries) - 1,
        covers_registration=not history.real_attempts,
        valid=True,
    )
