from pathlib import Path

import nbformat
from nbclient import NotebookClient

NOTEBOOK = Path(__file__).parents[2] / "examples" / "two-soporifics.ipynb"


def test_the_example_notebook_runs_and_shows_its_results_as_html():
    notebook = NotebookClient(nbformat.read(NOTEBOOK, as_version=4), timeout=300).execute()
    outputs = [output for cell in notebook.cells for output in cell.get("outputs", [])]
    checked, power, frozen, added, result, estimates, deviations = (
        output.data["text/html"] for output in outputs if "text/html" in output.get("data", {})
    )
    assert "No problems" in checked
    assert "is true here" in power
    assert "study.add(FILE)" in frozen
    assert "Recorded 20 rows" in added
    assert "Confirmed" in result
    texts = [output.data["text/plain"] for output in outputs if "data" in output]
    assert not [text for text in texts if "ledger_head" in text]  # a summary, and not every field
    assert "1.58" in estimates
    assert "amended_after_data" in deviations
    assert not [output for output in outputs if "Warning" in output.get("text", "")]
