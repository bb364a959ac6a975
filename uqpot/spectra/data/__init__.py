"""From files to labelled spectra, screened and split."""
