"""Named traces and their conversion to an ArviZ data tree."""

from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    from xarray import DataTree


class Trace(NamedTuple):
    """Draws of one variable.

    Attributes
    ----------
    values : ndarray of shape (n_chains, n_draws) or (n_chains, n_draws, size)
        The draws.
    dimension : str or None
        Name of the third axis, if there is one.
    labels : sequence
        Coordinates of the third axis. If empty, indices are used.
    group : str
        ArviZ group of the variable.
    """

    values: np.ndarray
    dimension: str | None = None
    labels: Sequence[Any] = ()
    group: str = "posterior"

    def iter_scalars(self, name: str) -> Iterator[tuple[str, np.ndarray]]:
        """Iterate over the scalar components of the variable.

        Parameters
        ----------
        name : str
            Name of the variable.

        Yields
        ------
        name : str
            ``name``, or ``name[label]`` for a component of a vector.
        values : ndarray of shape (n_chains, n_draws)
        """
        values = self.values.astype(float)
        if self.dimension is None:
            yield name, values
        else:
            for index, label in enumerate(self.labels or range(values.shape[2])):
                yield f"{name}[{label}]", values[..., index]


def as_datatree(traces: Mapping[str, Trace]) -> "DataTree":
    """Convert traces to ArviZ's format.

    Parameters
    ----------
    traces : mapping of str to Trace
        Traces by variable name. A dimension without labels gets integer coordinates.

    Returns
    -------
    xarray.DataTree
        Each trace as a variable of its group.
    """
    from arviz_base import from_dict

    groups: dict[str, dict[str, np.ndarray]] = {}
    for name, trace in traces.items():
        groups.setdefault(trace.group, {})[name] = trace.values
    dims = {name: [trace.dimension] for name, trace in traces.items() if trace.dimension}
    coords = {trace.dimension: list(trace.labels) for trace in traces.values() if len(trace.labels)}
    tree: DataTree = from_dict(
        groups,
        dims=dims,
        pred_dims=dims,
        coords=coords,
        pred_coords=coords,
        check_conventions=False,
    )
    for group in tree.children.values():
        group.attrs.pop("created_at", None)  # keeps the output deterministic
    return tree
