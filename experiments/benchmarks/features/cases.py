"""What is timed. `$name` stands for what the function of that name in inputs.py writes."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Case:
    command: str  # the arguments of `regulax`
    python: str  # the same, after `import regulax as rx`
    after: str = ""  # a command that has run before, untimed; without one the cache is empty


def loading(source, **data):
    return Case(
        f"inspect {source} {_options(data)}",
        f"from regulax.data import load; load({_data(source, data)}, max_side=48)",
    )


def ablation(source, data, after="", **options):
    chosen = {name: options[name] for name in ("model", "train", "trials") if name in options}
    if "methods" in options:
        chosen["methods"] = options["methods"].split(",")
    lines = [
        "from dataclasses import replace",
        "from regulax.study.automatic import ablation",
        f"study = ablation({_data(source, data)}, **{chosen})",
        f"study = replace(study, seeds={options['seeds']})" if "seeds" in options else "",
        f"study = study.with_epochs({options['epochs']})" if "epochs" in options else "",
        "rx.run(study, 'out')",
    ]
    return Case(f"ablate {source} {_options(data | options)} --out out", "\n".join(lines), after)


def predicting(source, after):
    return Case(f"predict out {source}", f"rx.load('out').classify('{source}')", after)


def cases(large):
    # A large study is as `ablate` chooses it. A small one is cut down, but has every stage.
    few = {} if large else {"methods": "dropout,l2", "trials": 2, "epochs": 10}
    seeds = {} if large else {"seeds": 2}
    untuned = {"methods": "dropout", "trials": 0, "seeds": 2}
    stem = ablation("$photos", {}, model="dinov2-small", epochs=1, **untuned)
    # It fills the cache, for a large study with the features of flipped photos too.
    features = f"{stem.command} --out first" + " --methods flip" * large
    tuning = {"methods": "l2_sp", "trials": 0, "epochs": 3 if large else 1, "seeds": 2}
    trained = ablation("$photos", {}, model="cnn", epochs=10, **untuned).command + " --keep all"
    study = "import runpy; study = runpy.run_path('{}')['study']; rx.run(study, 'out')".format
    arms = "run $arms_py --out out"
    classes, prices = {"target": "kind", "drop": "price"}, {"target": "price", "drop": "kind"}
    on_table = ablation("$table_csv", classes | {"folds": 0}, epochs=1, **untuned).command
    return {
        "start": Case("--help", "rx.Study"),
        "load-folders": loading("$photos"),
        "load-labels": loading("$labelled", target="scene"),
        "load-npz": loading("$images_npz"),
        "load-idx": loading("$idx"),
        "load-cifar": loading("$cifar"),
        "load-csv": loading("$rows_csv", **classes),
        "load-parquet": loading("$rows_parquet", **classes),
        "copies": loading("$copies_npz"),
        "frozen-features": stem,
        "ablate-scratch": ablation("$photos", {}, model="scene-cnn", **few, **seeds),
        "ablate-head": ablation("$photos", {}, features, model="dinov2-small", **few, **seeds),
        "ablate-fine-tuning": ablation("$photos", {}, model="dinov2-small", train=1, **tuning),
        "ablate-table": ablation("$table_csv", classes | {"folds": 0}, **few, **seeds),
        "ablate-regression": ablation("$table_csv", prices | {"folds": 0}, **few, **seeds),
        "ablate-folds": ablation("$table_csv", classes | {"folds": 5 if large else 3}, **few),
        "score": Case("score out --corruptions", "rx.score('out', corruptions=True)", trained),
        "predict-images": predicting("$photos", trained),
        "predict-pretrained": predicting("$photos" if large else "$photo_jpg", stem.command),
        "predict-table": predicting("$rows_csv", on_table),
        "finalize": Case("finalize out --out model", "rx.finalize('out', 'model')", trained),
        "report": Case(
            "report out", "from regulax.report import write; write(rx.read('out'))", arms
        ),
        "status": Case("status out", "rx.read('out').finished", arms),
        "rerun": Case(arms, study("$arms_py"), arms),
        **({} if large else {"demo": Case("run $demo_py --out out", study("$demo_py"))}),
    }


def _options(given):
    return " ".join(f"--{name} {value}" for name, value in given.items())


def _data(source, given):
    fields = given | ({"drop": [given["drop"]]} if "drop" in given else {})
    return f"rx.Data('{source}', **{fields})"
