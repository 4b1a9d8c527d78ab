"""A drawing with controls: a widget in Jupyter, and an image anywhere else."""

import io
import numbers
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.backends.backend_agg import RendererAgg
from PIL import Image

from opkit.errors import OpkitError, suggest
from opkit.viz.sheet import WIDTH, Sheet

# Pictures are drawn once, on white. A dark theme flips their lightness and keeps their hues.
# The second rule hides this output itself, and the third the controls of a kernel that is gone.
_THEME = """<style>
[data-jp-theme-light=false] .jp-OutputArea-child:has(.opkit-picture) + * img
  {filter: invert(.933) hue-rotate(180deg)}
.jp-OutputArea-child:has(.opkit-picture) {display: none}
.jp-OutputArea-child:has(+ * .opkit-live):has(.jupyter-widgets):not(:has(.opkit-controls))
  {display: none}
</style><span class="opkit-picture%s"></span>"""


@dataclass(frozen=True)
class Control:
    """A menu of choices, or a slider over a range.

    For a range, `kind` may be "number" (a box to type in), "doublings" (a slider that goes in
    ever larger steps) or "player" (a slider with buttons to play and step).
    """

    value: Any
    options: range | Sequence[Any]
    kind: str = ""
    labels: Sequence[str] = ()  # for the choices
    jumps: Mapping[str, int] = field(default_factory=dict)  # buttons that set the value

    def check(self, name: str, value: Any) -> None:
        if isinstance(self.options, range):
            # `in` would walk through a range for anything but a built-in int.
            if isinstance(value, numbers.Integral) and int(value) in self.options:
                return
            allowed = f"a whole number from {self.options[0]:,} to {self.options[-1]:,}"
        elif value in self.options:
            return
        else:
            allowed = f"one of {', '.join(map(repr, self.options))}"
        raise OpkitError(f"{name} is {value!r}, but must be {allowed}.")

    def stops(self, value: int) -> list[tuple[str, int]]:
        """The places of a slider of doublings, with one for `value`."""
        rounded = [factor << power for power in range(3, 20) for factor in (2, 3)]
        stops = {*range(17), *rounded, self.options[-1], self.value, value}
        return [(f"{stop:,}", stop) for stop in sorted(stops) if stop in self.options]


class Picture:
    """What every `viz` call returns. It shows itself as the last line of a notebook cell."""

    def __init__(self, draw: Callable[..., Sheet], **controls: Control) -> None:
        self._draw = draw
        self._controls = controls
        self._values: dict[str, Any] = {}
        self._widgets: dict[str, Any] = {}
        self._panel: Any = None
        self._display_id = uuid.uuid4().hex
        self._setting = False
        self.set(**{name: control.value for name, control in controls.items()})

    @property
    def controls(self) -> dict[str, Any]:
        """The name and present value of each control."""
        return dict(self._values)

    def set(self, **values: Any) -> "Picture":
        """Move controls, as a user would. Returns the picture."""
        for name, value in values.items():
            if name not in self._controls:
                raise OpkitError(
                    f"This picture has no control {name!r}.{suggest(name, self._controls)} "
                    f"It has {', '.join(self._controls) or 'none'}."
                )
            self._controls[name].check(name, value)
        values = {k: int(v) if isinstance(v, numbers.Integral) else v for k, v in values.items()}
        self._sheet = self._draw(**(self._values | values))
        self._values |= values
        if self._panel is not None:
            self._setting = True
            for name, value in values.items():
                widget, control = self._widgets[name], self._controls[name]
                if control.kind == "doublings" and widget.value != value:
                    widget.options = control.stops(value)
                widget.value = value
            self._setting = False
            self._show(update=True)
        return self

    @property
    def text(self) -> str:
        """Every word and number in the picture, a label to a line."""
        return "\n".join(text for text, *_ in self._sheet.texts)

    def png(self) -> bytes:
        """The picture, 1,520 pixels wide: twice the size it is meant to be shown at."""
        # A canvas would keep these megabytes alive until the next full garbage collection.
        renderer = RendererAgg(2 * WIDTH, 2 * self._sheet.height, 200)
        self._sheet.figure().draw(renderer)
        image = Image.fromarray(np.asarray(renderer.buffer_rgba()))
        # A palette makes the file a third of the size, and quicker to write.
        small = image.convert("RGB").quantize(128, Image.Quantize.FASTOCTREE)
        palette = small.getpalette() or []
        small.putpalette([255 if level > 251 else level for level in palette])  # paper stays white
        small.save(data := io.BytesIO(), "png")
        return data.getvalue()

    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write a .png, .svg or .pdf file."""
        path = Path(path)
        if path.suffix.lower() == ".png":
            path.write_bytes(self.png())
        elif path.suffix.lower() in (".svg", ".pdf"):
            self._sheet.figure().savefig(path)
        else:
            raise OpkitError(f"Cannot save {path.name!r}: the name must end in .png, .svg or .pdf.")
        return path

    def __repr__(self) -> str:
        return f"<Picture: {self._sheet.texts[0][0]}>"

    def _ipython_display_(self) -> None:
        """The image is an output of its own, since a widget's content goes with its kernel."""
        from IPython.display import display

        if self._controls:
            self._panel = self._panel or self._make_panel()
            hint = {"text/plain": "Run this cell to get the picture's controls."}
            display(self._panel._repr_mimebundle_() | hint, raw=True)
        theme = _THEME % (" opkit-live" if self._controls else "")
        display({"text/html": theme, "text/plain": ""}, raw=True)
        self._show(update=False)

    def _show(self, update: bool) -> None:
        from IPython.display import display

        size = {"width": WIDTH, "height": self._sheet.height}
        display(
            {"image/png": self.png(), "text/plain": repr(self)}, metadata={"image/png": size},
            raw=True, display_id=self._display_id, update=update,
        )  # fmt: skip

    def _moved(self, name: str, value: Any) -> None:
        if self._setting:
            return
        try:
            self.set(**{name: value})
        except OpkitError as error:  # raised in a callback, it would only reach the log
            self._values[name] = value
            self._sheet = Sheet("Nothing to draw")
            self._sheet.note(str(error), wrong=True)
            self._show(update=True)

    def _make_panel(self) -> Any:
        import ipywidgets

        rows = [row for name in self._controls for row in self._make_control(name)]
        layout = {"flex_flow": "row wrap", "max_width": f"{WIDTH}px"}
        return ipywidgets.Box(rows, layout=layout).add_class("opkit-controls")

    def _make_control(self, name: str) -> list[Any]:
        import ipywidgets as w

        control, options = self._controls[name], self._controls[name].options
        look: dict[str, Any] = {
            "value": self._values[name],
            "description": name,
            "style": {"description_width": "110px"},
            "layout": {"width": "370px"},
        }
        if control.kind == "doublings":
            widget = w.SelectionSlider(options=control.stops(look["value"]), **look)
        elif isinstance(options, range):
            kind = w.BoundedIntText if control.kind == "number" else w.IntSlider
            widget = kind(min=options[0], max=options[-1], **look)
        else:
            labels = control.labels or [str(option) for option in options]
            widget = w.Dropdown(options=list(zip(labels, options, strict=True)), **look)
        widget.observe(lambda change: self._moved(name, change["new"]), "value")
        self._widgets[name] = widget

        def button(label: str, target: Callable[[], int]) -> Any:
            made = w.Button(description=label, layout={"width": "auto"})
            made.on_click(lambda _: setattr(widget, "value", target()))
            return made

        row = [widget]
        if control.kind == "player":
            play = w.Play(widget.value, min=widget.min, max=widget.max, interval=600)
            play.show_repeat = False
            w.link((widget, "value"), (play, "value"))
            row += [play, button("Back", lambda: widget.value - 1)]
            row += [button("Next", lambda: widget.value + 1)]
        return row + [button(label, at.__int__) for label, at in control.jumps.items()]
