site_name: uqpot
site_description: Interatomic potentials that know when they are wrong
site_dir: build/site
strict: true
use_directory_urls: false  # so that the site opens from disk
exclude_docs: "*.py"
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            show_if_no_docstring: true
            merge_init_into_class: true
            separate_signature: true
            members_order: source
            filters:
              - "!^_"
              # What uqpot's own packages use of one another. tests/product/test_interface.py reads it.
              - "!^(added_d3|annotated|arrays|content|data_units|element_indices|from_arrays|from_parameters|joined|kind|marked_unfinished|with_term|neighbour_list|of_fit|predictor|reaches|summary|type_names|parameters)$"

nav:
  - index.md
  - install.md
  - Tutorials:
      - tutorials/dft-to-lammps.md
      - tutorials/crystal-to-properties.md
      - tutorials/surface-barrier.md
      - tutorials/ionic-conductor.md
      - tutorials/liquid-diffusion.md
      - tutorials/spectra.md
  - Guides:
      - reading-sigma.md
      - fine-tuning.md
      - switching.md
      - troubleshooting.md
  - Topics:
      - data.md
      - formats.md
      - training.md
      - accurate.md
      - long-range.md
      - uncertainty.md
      - ase.md
      - lammps.md
      - gpu.md
      - properties.md
      - dynamics.md
      - active-learning.md
      - goals.md
      - teacher.md
      - labellers.md
      - tuning.md
      - spectra.md
      - n2p2-and-kliff.md
  - Reference:
      - reference/commands.md
      - reference/options.md
      - reference/python.md
      - conventions.md
      - benchmarks.md
      - architecture.md
