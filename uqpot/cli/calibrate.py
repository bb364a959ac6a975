from uqpot.cli import options, spectra
from uqpot.files import check_output
from uqpot.structures.paths import expand


def run(
    model_file: options.ModelFile,
    data: options.DataFiles,
    output: options.ModelOutput,
    valid: options.Valid = None,
    units: options.Units = None,
    energy_key: options.EnergyKey = None,
    forces_key: options.ForcesKey = None,
    stress_key: options.StressKey = None,
    stress_unit: options.StressUnit = None,
    group: options.Group = None,
    where: options.Where = None,
    resample: options.Resample = False,
    layout: options.Layout = None,
    decimal: options.Decimal = None,
) -> None:
    """Refit the scale of σ, or add σ to an imported potential. Energies and forces do not change.

    For a model with σ, DATA are frames or spectra that it was not trained on. For an imported
    one, DATA are its training frames, and --valid frames set the scale.

    Example: uqpot calibrate water.uqpot input.data --valid test.data -o water-sigma.uqpot
    """
    from uqpot.tensor_files import is_spectral

    keys = {"energy_key": energy_key, "forces_key": forces_key, "stress_key": stress_key}
    if is_spectral(model_file):
        options.refuse("spectra", valid=valid, units=units, stress_unit=stress_unit, **keys)
        reading = spectra.Reading(where, layout, decimal)
        return spectra.calibrate(model_file, spectra.only(data), output, group, resample, reading)
    options.refuse(
        "potentials", group=group, where=where, resample=resample, layout=layout, decimal=decimal
    )
    data, valid = expand(data), expand(valid or [])
    check_output(output, [model_file, *data, *valid])
    from uqpot.potentials.recalibration import calibrate
    from uqpot.report.tables import print_validation

    model = calibrate(
        model_file, data, valid=valid or None, units=units, stress_unit=stress_unit, **keys
    )
    model.save(output)
    print(f"Wrote {output}")
    print_validation(model)
