"""What every stage is written in: vectors, spatial algebra, linear systems, and the model."""
