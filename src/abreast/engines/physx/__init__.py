"""PhysX through SAPIEN: a second, independent physics to check a policy on. It runs in a worker."""
