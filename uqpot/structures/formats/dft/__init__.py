"""The output of DFT codes, step by step.

ASE's readers of these formats do not tell whether an SCF converged, and fail on a killed job.
"""
