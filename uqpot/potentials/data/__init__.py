"""From files to what a fit needs: frames that were read, screened, split and batched."""
