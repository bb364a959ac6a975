"""The pipeline from frames to a calibrated potential."""
