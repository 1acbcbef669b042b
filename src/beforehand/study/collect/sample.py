"""Reading a sample to try a registration on. It may hold rows that are registered already."""

from contextlib import suppress
from pathlib import Path

from beforehand.analysis.held_rows import OtherRows, are_registered
from beforehand.analysis.pilot_overlap import reused_rows
from beforehand.calls import call
from beforehand.contract import Contract, TableSpec
from beforehand.digests import digest_file
from beforehand.errors import Refusal
from beforehand.ledger.erased_ids import ErasedIds
from beforehand.ledger.events import Looked
from beforehand.ledger.paths import StudyPaths, edited_since, setup_of, text_of
from beforehand.ledger.record import Record
from beforehand.ledger.writer import Writer
from beforehand.study.access import looking, other_studies
from beforehand.study.collect.addition import Submission
from beforehand.tables.importing import Import


def read_sample(
    paths: StudyPaths, contract: Contract, sample: Submission
) -> tuple[str, Import, bool]:
    """Read a sample, and give its table's name, its rows, and whether any of them is registered.

    The caller must show no more of registered rows than a blind report does. Even their counts
    could answer a question about an estimate, under rules that were written to ask it. So other
    rules than the frozen ones are refused until the results have been seen, and are then a look.
    """
    registered = False
    for record in (Record(paths, git=False, witnesses=False), *other_studies(paths)):
        number = max((each.event.version for each in record.history.versions), default=0)
        if not (record.history.real_attempts and (setup := record.setup(setup_of(number)))):
            continue
        if not any(_holds(record, sample, each) for each in (setup.contract, contract)):
            continue
        registered, name = True, record.paths.name
        edited = edited_since(record.text(text_of(number)) or "", paths)
        if not edited or contract.tables == setup.contract.tables:
            continue
        if not (look := record.history.current_look) or look.event.planned:
            raise Refusal(
                f'the sample has rows that are registered in "{name}", and rules that are not '
                "frozen there could show their results. Try a sample without those rows; "
                f"`{call('report', name, blind=True)}` describes them under the frozen rules"
            )
        with looking(record.paths) as writer:
            if isinstance(writer, Writer) and not writer.breaks:
                writer.append(
                    Looked(verdicts={}, through="a sample, under rules that were not frozen")
                )
    return *sample.read(contract), registered


def _holds(record: Record, sample: Submission, contract: Contract) -> bool:
    """Whether a study's registered rows include any of a sample's, as a contract reads it."""
    digests = {digest_file(s) for s in sample.sources if isinstance(s, Path) and s.is_file()}
    frames, read_by = [], None
    with suppress(Refusal):  # the file's digest may still tell
        name, read = sample.read(contract)
        digests.update(
            digest for file in read.files for digest in (file.digest, file.content) if digest
        )
        frames, read_by = [read.frame], contract.tables[name]

    digests.update(list(map(ErasedIds(record).keyed, digests)))

    def theirs(spec: TableSpec) -> OtherRows:
        return OtherRows(frames if spec is read_by else [], digests)

    return are_registered(record, contract.tables, theirs, reused_rows)
