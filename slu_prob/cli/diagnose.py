"""The ``diagnose`` command."""

import json

import slu_prob
from slu_prob.cli import display
from slu_prob.cli.devices import Device, configure_device
from slu_prob.cli.options import JsonFlag, ModelFile, ReportFile


def diagnose(
    model: ModelFile, report: ReportFile = None, as_json: JsonFlag = False, device: Device = None
) -> None:
    """Report whether each sampler has converged, and recommend settings if it has not."""
    configure_device(device)
    diagnosis = slu_prob.diagnose(slu_prob.load(model), report)
    if as_json:
        print(json.dumps(diagnosis.to_dict()))
    else:
        for line in diagnosis.format_lines():
            print(display.to_printable(line))
        if not diagnosis.samplers:
            display.print_note("For a sampled tagger, train with --tagger hmm or --bayesian.")
        elif any(sampler.advice.settings for sampler in diagnosis.samplers.values()):
            display.print_note(
                "Put those settings in a TOML file, and train again with --config FILE."
            )
    if report is not None:
        display.print_note(f"Wrote {report}")
