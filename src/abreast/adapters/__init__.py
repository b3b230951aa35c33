"""An `Env` in the shapes that other libraries expect. Each module needs only its own library."""
