"""From labelled spectra to the parameters of an uncalibrated model."""
