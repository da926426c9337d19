"""The commands that need no server. Each imports what it needs when it runs."""

import json
import sys
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer

app = typer.Typer()

Model = Annotated[
    Path | None,
    typer.Option(envvar="RIMSCREEN_MODEL", help="A model bundle's folder; the shipped one by default."),
]
Device = Annotated[str, typer.Option(envvar="RIMSCREEN_DEVICE", help="cpu or cuda.")]
Sets = Annotated[list[Path], typer.Argument(help="Labelled sets, or folders of them.")]
Bfloat16 = Annotated[bool, typer.Option(help="Faster on a GPU, and on a CPU that has bfloat16.")]
RULE_HELP = "`sensitivity` aims at 90%; `corner` takes the ROC point nearest the top left."


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except (ValueError, OSError) as error:
        typer.echo(str(error), err=True)
        raise typer.Exit(1) from None
    except ModuleNotFoundError as error:
        typer.echo(f"This needs {error.name}. Install Rimscreen with its train extra.", err=True)
        raise typer.Exit(1) from None


@app.command()
def score(
    paths: Annotated[
        list[Path], typer.Argument(help="Photographs, DICOM files and folders.", readable=False)
    ],
    out: Annotated[Path | None, typer.Option(help="Write the CSV here, not to standard output.")] = None,
    masks: Annotated[Path | None, typer.Option(help="Write each scored photograph's mask here.")] = None,
    jobs: Annotated[int | None, typer.Option(min=1, help="Cores to use; all by default.")] = None,
    model: Model = None,
    device: Device = "cpu",
    prevalence: Annotated[
        float | None,
        typer.Option(envvar="RIMSCREEN_PREVALENCE", help="The share of your eyes that have glaucoma."),
    ] = None,
) -> None:
    """Analyse files and folders, with no server."""
    from rimscreen_models.batch import Options, score_files
    from rimscreen_models.files import find_files, without
    from rimscreen_models.names import is_clutter
    from rimscreen_models.progress import counting
    from rimscreen_models.table import Result, check_replaceable, write_csv

    tally: Counter[str] = Counter()

    def tallied(result: Result) -> Result:
        tally[result.status] += 1
        return result

    with _plain_errors():
        if prevalence is not None and not 0 < prevalence < 1:
            raise ValueError("The prevalence must lie between 0 and 1: for 4%, give 0.04.")
        found = find_files(paths)
        if out:
            check_replaceable(out)
            found = without(found, out)
        named = set(paths)
        files = [file for file in found if file in named or not is_clutter(str(file))]
        if not files or not any(path.exists() for path in paths):
            raise ValueError(
                f"There are no files in {paths[0]}." if paths[0].exists() else f"{paths[0]} does not exist."
            )
        results = score_files(files, masks, jobs, Options(model, device, prevalence))
        first = next(results)  # a bad model or device stops us before an earlier CSV is replaced
        with out.open("w", newline="", encoding="utf-8") if out else nullcontext(sys.stdout) as file:
            write_csv(map(tallied, counting(chain([first], results), "Scoring", len(files))), file)
    tally["skipped as system files"] = len(found) - len(files)
    typer.echo(", ".join(f"{count} {status}" for status, count in tally.items() if count), err=True)


@app.command()
def train(
    data: Sets,
    out: Annotated[
        Path | None, typer.Option(help="A new folder for the bundle; RUN/bundle by default.")
    ] = None,
    run: Annotated[Path, typer.Option(help="Checkpoints. Repeat the command to resume.")] = Path(
        "runs/train"
    ),
    recipe: Annotated[Literal["shipped", "paper"], typer.Option(help="`paper` makes no bundle.")] = "shipped",
    start_from: Annotated[
        Path | None, typer.Option(help="A bundle whose locator and EffUnet stand in for the first rounds.")
    ] = None,
    leave_out: Annotated[
        list[str] | None, typer.Option(help="A set that stands in for an unseen camera. Repeat it for more.")
    ] = None,
    encoder: Annotated[str | None, typer.Option(help="For the paper recipe: a timm encoder.")] = None,
    length: Annotated[float, typer.Option(min=0, help="Scales the number of steps.")] = 1.0,
    seed: Annotated[int, typer.Option(min=0)] = 0,
    name: Annotated[str, typer.Option(help="The start of the model version.")] = "effunet-spagen",
    rule: Annotated[Literal["sensitivity", "corner"], typer.Option(help=RULE_HELP)] = "sensitivity",
    pretrained: Annotated[bool, typer.Option(help="Start from public weights, which it downloads.")] = True,
    device: Device = "cpu",
    bfloat16: Bfloat16 = False,
) -> None:
    """Train a model on labelled sets. Rows of the test split are never read."""
    with _plain_errors():
        from rimscreen_models.bundle import Bundle, check_name, check_vacant
        from rimscreen_models.progress import counting
        from rimscreen_models.sets import read_sets
        from rimscreen_models.training import fitting, paper, rounds, specimens, stages
        from rimscreen_models.training.loop import Machine

        if encoder and recipe != "paper":
            raise ValueError("--encoder goes with --recipe paper.")
        check_name(name)
        check_vacant(out := out or run / "bundle")
        plan = rounds.Run(run, Machine(device, bfloat16), seed, length, pretrained, tuple(leave_out or ()))
        start = Bundle.load(start_from) if start_from else None
        examples = [example for example in read_sets(data) if example.split != "test"]
        loaded = [specimens.load(example) for example in counting(examples, "Reading")]
        if recipe == "paper":
            typer.echo(json.dumps(paper.train_paper(loaded, plan, encoder or paper.ENCODER)))
            return
        networks = stages.train_networks([one for one in loaded if one.example.split == "train"], plan, start)
        typer.echo(
            f"{fitting.fit_bundle(loaded, networks, out, name, rule, plan.left_out).version} is in {out}"
        )


@app.command()
def evaluate(
    data: Sets,
    out: Annotated[Path, typer.Option(help="Gets evaluation.json and evaluation.html.")] = Path(
        "runs/evaluation"
    ),
    split: Literal["test", "validation", "train", "all"] = "test",
    ablations: Annotated[bool, typer.Option(help="Also refit SpaGen's variants and SSGL's terms.")] = True,
    model: Model = None,
    device: Device = "cpu",
) -> None:
    """Measure a model on labelled sets."""
    with _plain_errors():
        from rimscreen_models.analyser import Analyser
        from rimscreen_models.bundle import Bundle
        from rimscreen_models.evaluation import report
        from rimscreen_models.sets import read_sets

        found = report.evaluate(Analyser(Bundle.load(model), device), read_sets(data), split, out, ablations)
    for name, one in found["sets"].items():
        for figure, value in one["figures"].items():
            typer.echo(f"{name:14}{figure:26}{report.written(value)}")
    typer.echo(f"The report is {out / 'evaluation.html'}", err=True)


@app.command()
def recalibrate(
    data: Sets,
    out: Annotated[Path, typer.Option(help="A new folder for the bundle.")] = Path("runs/recalibrated"),
    refit_threshold: Annotated[
        Literal["sensitivity", "corner"] | None, typer.Option(help=f"From the diagnoses. {RULE_HELP}")
    ] = None,
    steps: Annotated[int, typer.Option(min=1)] = 500,
    model: Model = None,
    device: Device = "cpu",
    bfloat16: Bfloat16 = False,
) -> None:
    """Fine-tune the outlines on about 50 outlined photographs from a new camera."""
    with _plain_errors():
        from rimscreen_models.bundle import Bundle, check_vacant
        from rimscreen_models.sets import read_sets
        from rimscreen_models.training import recalibration
        from rimscreen_models.training.loop import Machine

        check_vacant(out)
        examples = read_sets(data, recalibration.HELD_ASIDE)
        machine = Machine(device, bfloat16)
        done = recalibration.recalibrate(Bundle.load(model), examples, out, machine, steps, refit_threshold)
        typer.echo(f"{f'{done.held_aside} held aside':16}Disc Dice  Cup Dice  vCDR error")
        for when, fit in (("Before", done.before), ("After", done.after)):
            typer.echo(f"{when:16}{fit.disc_dice:9.3f}{fit.cup_dice:10.3f}{fit.vcdr_error:12.3f}")
        if done.bundle is None:
            raise ValueError(
                "The recalibrated model is worse, so it was not written. Keep the model that you have."
            )
    typer.echo(f"{done.bundle.version} is in {out}. To use it, set RIMSCREEN_MODEL to that folder.")


@app.command()
def adapt(
    data: Sets,
    out: Annotated[Path, typer.Option(help="A new folder for the bundle.")] = Path("runs/adapted"),
    model: Model = None,
    device: Device = "cpu",
) -> None:
    """Refit the risk for one camera, from about 200 photographs with diagnoses."""
    with _plain_errors():
        from rimscreen_models import adaptation
        from rimscreen_models.analyser import Analyser
        from rimscreen_models.bundle import Bundle, check_vacant
        from rimscreen_models.progress import counting
        from rimscreen_models.sets import read_sets

        check_vacant(out)
        adaptation.check_adaptable((old := Bundle.load(model)).fitted)
        examples = [
            one for one in read_sets(data) if one.split != "test" and one.annotation.glaucoma is not None
        ]
        if not examples:
            raise ValueError("No row has 0 or 1 under glaucoma, apart from any in the test split.")
        analyser = Analyser(old, device)
        diagnosed = [
            adaptation.Diagnosed(
                one.annotation.patient or f"{one.set_name}/{one.patient}",
                bool(one.annotation.glaucoma),
                analyser.read(one.read_picture()),
                one.annotation.eye,
            )
            for one in counting(examples, "Analysing")
        ]
        done = adaptation.adapt(old.fitted, diagnosed)
        typer.echo(
            f"{done.photographs} of {len(examples)} photographs are gradable, from {done.patients} patients."
        )
        typer.echo(f"{'':8}AUROC  Sensitivity  Specificity")
        for when, one in (("Before", done.before), ("After", done.after)):
            typer.echo(f"{when:8}{one.auroc:5.3f}{one.sensitivity:13.3f}{one.specificity:13.3f}")
        low, high = done.gain
        typer.echo(f"Cross-validated by patient, AUROC changes by {low:+.3f} to {high:+.3f} (90% interval).")
        if not all(one.annotation.patient for one in examples):
            typer.echo(
                "Rows with no patient were grouped with their neighbours, which may flatter After.", err=True
            )
        if done.warning:
            typer.echo(done.warning, err=True)
        if done.fitted is None:
            raise ValueError("That is no sure gain, so nothing was written. Keep the model that you have.")
        old.copy_files(out)
        new = Bundle.seal(out, done.fitted)
    typer.echo(f"{new.version} is in {out}. To use it for this camera, set RIMSCREEN_MODEL to that folder.")
