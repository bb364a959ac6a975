"""A cheap labeller, whose many labels the few real ones correct."""
