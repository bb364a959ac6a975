from uqpot.cli import options


def run(model_file: options.ModelFile) -> None:
    """Describe a model: its errors, and LAMMPS lines to paste.

    Example: uqpot info si.uqpot
    """
    from uqpot.tensor_files import is_spectral

    if is_spectral(model_file):
        from uqpot import spectra
        from uqpot.report.spectra import describe

        describe(spectra.load(model_file))
    else:
        from uqpot.potentials.model.potential import load
        from uqpot.report.description import print_description

        print_description(load(model_file), model_file)
