"""How far to believe a potential: its errors, its members and its calibration."""
