"""What every importer and builder of scenes needs: a floor, plain defaults, and notes for the user."""
