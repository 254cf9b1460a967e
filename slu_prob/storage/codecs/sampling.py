"""The stored state that every sampled model has."""

from collections.abc import Mapping

from slu_prob.storage.codecs.model import build_parameters_codec
from slu_prob.storage.codecs.values import (
    DATA,
    Field,
    Fields,
    ListCodec,
    MappingCodec,
    NullableCodec,
    RecordCodec,
)

SAMPLING_PARAMETERS: Fields = {
    "n_sweeps": "n_sweeps",
    "n_warmup": "n_warmup",
    "n_chains": "n_chains",
    "n_stored": "n_stored",
    "probes": "probes",
    "random_state": "random_state",
}

_TRACE_AXES = RecordCodec({"dimension": "dimension", "labels": "labels", "group": "group"})


def build_sampler_fields(
    parameters: Fields, chain_state: Fields, statistics: Mapping[str, str]
) -> Fields:
    """Return the fields for the fitted attributes of a `SampledModel`.

    Parameters
    ----------
    parameters
        The model's own table. The values at the time of the fit pass through it too, so `extend`
        still finds them equal to the current ones after a parameter is renamed or added.
    chain_state
        The arrays of `SamplingTarget.pack_state`.
    statistics
        The names of `SamplingTarget.observed`, any of which may be absent.
    """
    chains = RecordCodec(
        {
            "seed": "seed",
            "n_chains": "n_chains",
            "n_sweeps": "n_sweeps",
            "n_warmup": "n_warmup",
            "n_stored": "n_stored",
            "data_digest": "data_id",
            "parameters": Field("parameters", NullableCodec(build_parameters_codec(parameters))),
            "final_states": Field("ends", ListCodec(RecordCodec(chain_state))),
        }
    )
    summary = RecordCodec({key: Field(name, optional=True) for key, name in statistics.items()})
    observed = RecordCodec({"statistics": Field("statistics", summary), "n_texts": "n_texts"})
    return {
        "traces": Field("traces_", DATA),  # keyed by the public names of ArviZ's variables
        "trace_axes": Field("axes_", MappingCodec(_TRACE_AXES)),
        "chains": Field("chains_", chains),
        "observed": Field("observed_", observed),
    }
