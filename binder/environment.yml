channels:
  - conda-forge
dependencies:
  - python=3.12
  - git>=2.38
  - pip
