site_name: Abreast
theme: readthedocs
strict: true
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/
validation:
  anchors: warn
  unrecognized_links: warn
  omitted_files: warn
markdown_extensions: [tables, fenced_code]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_source: false
            heading_level: 3
            members_order: source
            filters: ["!^_"]
            docstring_options: {warnings: false}
nav:
  - Abreast: index.md
  - Tutorials:
      - tutorials/robot.md
      - tutorials/task.md
      - tutorials/dance.md
      - tutorials/depth.md
      - tutorials/rollouts.md
      - tutorials/episodes.md
      - coming-from.md
      - not-learning.md
  - Guides:
      - training.md
      - experiments.md
      - robots.md
      - usd.md
      - fit.md
      - motion.md
      - tasks.md
      - terms.md
      - terrain.md
      - watching.md
      - deploy.md
      - rollout.md
      - episodes.md
      - cluster.md
  - Physics:
      - sim.md
      - lanes.md
      - solver.md
      - engines.md
      - placement.md
  - Reference:
      - reference.md
      - commands.md
      - python.md
      - formats.md
      - performance.md
      - benchmarks.md
      - architecture.md
