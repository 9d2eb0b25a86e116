"""The plot behind `History.plot`."""

import io

from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from minigrad.files import FilePath, expanded, replacing

from ..errors import InputError, write_errors


class _NotebookFigure(Figure):
    """A figure that Jupyter shows without pyplot, which would keep it alive and show it twice."""

    def _repr_png_(self) -> bytes:
        png = io.BytesIO()
        self.savefig(png, format="png")
        return png.getvalue()


def learning_curve(train: list[float], label: str, valid: list[float], best: int, path: FilePath | None) -> Figure:
    figure = _NotebookFigure(figsize=(6.4, 4), dpi=120, layout="constrained")
    axes = figure.subplots()
    epochs = range(1, len(train) + 1)
    marker = "o" if len(train) <= 30 else ""
    axes.plot(epochs, train, color="#0072b2", marker=marker, markersize=4, label=label)
    if valid:
        axes.plot(epochs, valid, color="#d55e00", marker=marker, markersize=4, label="validation")
        axes.plot(best, valid[best - 1], "ko", markersize=11, fillstyle="none", label=f"kept: epoch {best}")
    axes.set(xlabel="epoch", ylabel="loss (nats a prediction)")
    axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)
    if path is not None:
        file = expanded(path if expanded(path).suffix else f"{path}.png")
        if file.suffix[1:].lower() not in figure.canvas.get_supported_filetypes():
            raise InputError(f"Cannot write the plot to {file}: its name must end in .png, .svg or .pdf.")
        with write_errors(), replacing(file) as draft:
            figure.savefig(draft)
    return figure
