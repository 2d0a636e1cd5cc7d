"""Figures show the right numbers, and their text stays inside its tile."""

import itertools

import matplotlib.axis
import matplotlib.style
import numpy as np
import pytest
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg, RendererAgg
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

import regulax as rx
from regulax.config.forms import to_form
from regulax.report import figures
from regulax.report.figures import comparisons, measures, predictions, training
from regulax.report.figures.scales import Scale
from regulax.report.figures.sheet import STYLE, Sheet
from regulax.store.manifest import Plane, RangeEntry, TrialEntry

pytestmark = pytest.mark.filterwarnings("error")


@pytest.fixture(autouse=True)
def style():
    with matplotlib.style.context(["default", STYLE]):
        yield


def draw(drawing, results):
    """The panels of each figure by its name, once they are known to render within their tiles."""
    sheets = list(drawing(results.analyses[0]))
    for sheet in sheets:
        FigureCanvasAgg(sheet.figure).draw()
        for index, axes in enumerate(sheet.figure.axes):
            labels = [*axes.get_xticklabels(), *axes.get_yticklabels()] * axes.axison
            box = Bbox.union([axes.get_tightbbox(), *(own.get_window_extent() for own in labels)])
            box = box.transformed(sheet.figure.dpi_scale_trans.inverted())
            left, top = sheet._corner(index)
            assert left <= box.x0 and box.x1 <= left + sheet.cell.width
            assert top <= sheet.height - box.y1 and sheet.height - box.y0 <= top + sheet.cell.height
    return {sheet.name: sheet.figure.axes for sheet in sheets}


def test_panels_look_as_matplotlibs_own_axes_do_and_make_no_ticks(study, monkeypatch):
    ranges = {"rate": RangeEntry(range=to_form(rx.LogUniform(1e-4, 1)), chosen=0.01)}
    trials = [TrialEntry(values={"rate": rate}, runs=[], score=rate) for rate in (1e-4, 0.01, 1.0)]
    (analysis,) = study.arm("baseline").arm("a", ranges=ranges, trials=trials).read().analyses
    with monkeypatch.context() as patch:
        patch.setattr(matplotlib.axis.Tick, "__init__", None)
        ours = {picture.name: picture.png for picture in figures.draw(analysis)}
    monkeypatch.setattr("regulax.report.figures.sheet.Panel", Axes)
    assert [own.name for own in figures.draw(analysis) if own.png != ours[own.name]] == []


@pytest.mark.parametrize("last", ["1", "a label wider than the margin"])
def test_like_panels_copy_their_labels_unless_those_leave_the_tile(monkeypatch, last):
    def picture():
        sheet = Sheet("", "", "", 5)
        for _ in range(5):
            sheet.panel("").set_xticks([0, 1], ["0", last])
        return sheet.finish("").png

    texts, draw_text = [], RendererAgg.draw_text

    def counted(self, gc, x, y, text, *rest, **named):
        texts.append(text)
        draw_text(self, gc, x, y, text, *rest, **named)

    monkeypatch.setattr(RendererAgg, "draw_text", counted)
    ours = picture()
    assert (texts.count(last) == 1) == (last == "1")
    monkeypatch.setattr("regulax.report.figures.sheet.Panel", Axes)
    assert picture() == ours


def test_the_forest_draws_the_tables_intervals(study):
    results = study.arm("baseline", 0.7).arm("a", 0.9).read()
    row = results.table.iloc[1]
    _, joint, point = draw(comparisons.forests, results)["forest"][0].lines
    assert joint.get_xdata() == pytest.approx([100 * row.joint_low, 100 * row.joint_high])
    assert point.get_xdata() == pytest.approx([100 * row.difference])


def test_32_arms_and_1000_classes_stay_legible(new_study):
    study = new_study(seeds=2, counts=[2] * 1000, epochs=1)
    factors = ["dropout", "batch_norm", "weight_decay", "flip", "early_stopping"]
    for on in itertools.product([False, True], repeat=5):
        name = "+".join(itertools.compress(factors, on)) or "baseline"
        study.arm(name, levels=dict(zip(factors, on, strict=True)))
    results = study.read()
    (forest,) = draw(comparisons.forests, results)["forest"]
    matrix, _ = draw(predictions.confusion, results)["confusion"]
    for axes, count in ((forest, 31), (matrix, 20)):
        labels = axes.get_yticklabels()
        assert len({label.get_text() for label in labels}) == count
        boxes = [label.get_window_extent() for label in labels]
        assert not any(a.overlaps(b) for a, b in itertools.pairwise(boxes))


def test_the_lines_of_an_interaction_differ_in_slope_by_its_effect(study):
    for a, b in itertools.product([False, True], repeat=2):
        study.arm(f"{a}{b}", 0.6 + 0.3 * a * b, levels={"a": a, "b": b})
    results = study.read()
    off, on = draw(comparisons.interactions, results)["interactions"][0].lines
    slopes = np.diff(on.get_ydata()) - np.diff(off.get_ydata())
    assert slopes == pytest.approx([100 * results.effects.difference[2]])


@pytest.mark.parametrize(("widths", "panels"), [([8], 1), (["a", "b"], 1), (range(6), 6)])
def test_a_sweep_runs_along_its_longest_key_in_order(new_study, widths, panels):
    study = new_study(seeds=2, epochs=1).arm("baseline")
    rates = [0.3, 0.1, 0.2, 0.4, 0.5, 0.6, 0.7]
    for width, rate in itertools.product(widths, rates):
        study.arm(f"{width},{rate}", 1 - rate, levels={"width": width, "rate": rate})
    results = study.read()
    axes = draw(comparisons.sweeps, results)["sweep"]
    means = axes[0].lines[1]
    assert len(axes) == panels and list(means.get_xdata()) == sorted(rates)
    assert means.get_ydata()[0] == pytest.approx(100 * results.table.test_accuracy[2])


@pytest.mark.parametrize(
    ("values", "kind"),
    [
        ([0, 0.2, 0.5], "linear"),
        ([1e-4, 1e-2], "log"),
        ([0, 1e-4, 1e-2], "steps"),
        ([5, "None"], "steps"),
        ([True, False], "steps"),
    ],
)
def test_a_scale_has_a_place_for_every_value(values, kind):
    scale = Scale(values)
    assert scale.kind == kind and len(set(scale.at.values())) == len(values)


def test_a_log_scale_writes_thousands_out():
    axes = Figure().subplots()
    axes.set_xlim(80, 60_000)
    Scale([100, 50_000]).label(axes)
    assert [label.get_text() for label in axes.get_xticklabels()] == ["100", "1000", "10000"]


def test_curves_mark_the_chosen_epoch_on_the_validation_curve(study):
    results = study.arm("a", status={4: "diverged"}).read()
    marks = draw(training.curves, results)["curves-loss"][0].lines[-1].get_xydata()
    records = [results.record("a", seed) for seed in range(4)]
    expected = [(r.chosen_epoch, r.history["validation_loss"][r.chosen_epoch - 1]) for r in records]
    assert marks == pytest.approx(np.array(expected))


def test_sensitivity_shows_every_trial_of_every_range(study):
    ranges = {
        "rate": RangeEntry(range=to_form(rx.LogUniform(1e-4, 1)), chosen=0.01),
        "fill": RangeEntry(range=to_form(rx.Choice("wrap", "$x"))),
    }
    tried = [(1e-4, "wrap", 0.5), (0.01, "$x", 0.75), (1.0, "wrap", None)]
    trials = [TrialEntry(values={"rate": r, "fill": f}, runs=[], score=s) for r, f, s in tried]
    results = study.arm("a", ranges=ranges, trials=trials).read()
    rate, fill = draw(training.sensitivity, results)["sensitivity"]
    assert [list(line.get_xdata()) for line in rate.lines] == [[1e-4, 0.01], [1.0], [0.01, 0.01]]
    assert rate.get_xscale() == "log" and list(rate.lines[0].get_ydata()) == [50, 75]
    assert [label.get_text() for label in fill.get_xticklabels()] == ["wrap", "$x"]


def test_confusion_has_true_classes_in_rows(new_study):
    study = new_study(seeds=2, counts=(4, 2)).arm("a", correct=[[1, 1, 1, 0, 1, 1]] * 2)
    (axes,) = draw(predictions.confusion, study.read())["confusion"]
    cells = {text.get_position()[::-1]: text.get_text() for text in axes.texts}
    assert cells == {(0, 0): "75", (0, 1): "25", (1, 1): "100"}


def test_reliability_weighs_bins_by_their_counts(study):
    scores = study.scores(study.draw(0.8, 0))
    bins = [(1, 0.35, 0.0), (19, 0.55, 0.5), (280, 0.95, 0.9)]
    study.arm("a", record={"test": scores.model_copy(update={"reliability": bins})})
    line = draw(predictions.reliability, study.read())["reliability"][0].lines[-1]
    assert line.get_xydata() == pytest.approx(np.array([[54, 47.5], [95, 90]]))


def test_a_boundarys_first_row_is_at_the_bottom(new_study):
    grid = [[[1.0, 0.0]] * 3, [[0.0, 1.0]] * 3]
    study = new_study(counts=(5, 5)).arm("a", record={"measures": {"decision_boundary": grid}})
    plane = Plane(extent=(0, 2, 0, 1), points=[(1, 0), (1, 1)], labels=[0, 1])
    results = study.setting(plane=plane).read()
    (image,) = draw(predictions.boundaries, results)["boundaries"][0].images
    assert image.origin == "lower" and list(image.get_extent()) == [-0.5, 2.5, -0.5, 1.5]
    red, _, blue = image.get_array()[0, 0]
    assert blue > red  # the first class's colour
    assert not draw(measures.measures, results)


def test_measures_are_drawn_where_their_shape_is_plain(new_study):
    values = {
        "norm": [1.0, float("nan"), 3.0],
        "quartiles": [[1, 2]] * 3,
        "layers/histogram": [1, 5, 9, 2],
        "sparsity": 0.5,
        "image": [[0] * 4] * 4,
        "ragged": [[1], [1, 2]],
        "words": ["a"],
        "empty": [],
    }
    results = new_study(seeds=1, epochs=3).arm("a", record={"measures": values}).read()
    assert {
        name: (axes.get_xlabel(), len(axes.lines))
        for name, (axes,) in draw(measures.measures, results).items()
    } == {
        "measure-1-norm": ("epoch", 1),
        "measure-2-quartiles": ("epoch", 2),
        "measure-3-layers-histogram": ("index", 1),
        "measure-4-sparsity": ("", 1),
    }


def test_counts_with_edges_are_a_histogram(new_study):
    values = {
        "w/counts": [1, 3, 0],
        "w/edges": [-1, 0, 1, 4],
        "v/counts": [1, 2],
        "v/edges": [0, 1],
    }
    results = new_study(seeds=1, epochs=3).arm("a", record={"measures": values}).read()
    drawn = draw(measures.measures, results)
    assert list(drawn) == ["measure-1-w-counts", "measure-2-v-counts", "measure-3-v-edges"]
    heights, edges, _ = drawn["measure-1-w-counts"][0].patches[0].get_data()
    assert (list(heights), list(edges)) == ([25, 75, 0], [-1, 0, 1, 4])
