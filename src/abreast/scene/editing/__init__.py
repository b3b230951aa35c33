"""What every importer and builder of scenes needs: a floor, plain defaults, mesh files, and notes."""
