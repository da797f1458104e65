import json
from pathlib import Path


def test_the_status_tells_a_pipeline(genlearn, penguins):
    penguins = penguins.sample(frac=1, random_state=0)
    penguins[::2].to_csv("old.csv", index=False)
    penguins[1::2].to_csv("same.csv", index=False)
    heavier = penguins[1::2].assign(body_mass_g=penguins["body_mass_g"] * 1000)
    heavier.to_csv("new.csv", index=False)
    genlearn("train old.csv -t species --model lda -o model.json")
    for reference in ("old.csv", "model.json"):
        assert genlearn(f"drift {reference} same.csv").status == 0
        result = genlearn(f"drift {reference} new.csv --json")
        assert (result.status, json.loads(result.out)["drifted"]) == (3, ["body_mass_g"])
    result = genlearn("drift old.csv new.csv --by island --report drift.html")
    assert result.status == 3 and "Biscoe" in result.out and Path("drift.html").exists()
    assert "--by takes a column" in genlearn("drift old.csv new.csv --by nothing").error
    assert "overwrite" in genlearn("drift model.json new.csv --report model.json").error
