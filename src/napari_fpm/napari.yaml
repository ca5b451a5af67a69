name: napari-fpm
display_name: Fourier ptychography
visibility: public
categories: [Image Processing, Simulation, Dataset, IO]
contributions:
  commands:
    - id: napari-fpm.reconstruct
      title: Reconstruct intensity and phase
      python_name: napari_fpm.widgets.reconstruct:ReconstructWidget
    - id: napari-fpm.measure
      title: Measure cells
      python_name: napari_fpm.widgets.measure:MeasureWidget
    - id: napari-fpm.compare
      title: Compare methods side by side
      python_name: napari_fpm.widgets.compare:CompareWidget
    - id: napari-fpm.simulate
      title: Plan a microscope and simulate a stack
      python_name: napari_fpm.widgets.simulate:SimulateWidget
    - id: napari-fpm.train
      title: Train a network
      python_name: napari_fpm.widgets.train:TrainWidget
    - id: napari-fpm.read
      title: Open an FPM stack or result
      python_name: napari_fpm.widgets.contributions:get_reader
    - id: napari-fpm.write
      title: Save an FPM result
      python_name: napari_fpm.widgets.contributions:write_result
    - id: napari-fpm.tissue
      title: Open the tissue sample
      python_name: napari_fpm.widgets.contributions:tissue
    - id: napari-fpm.cells
      title: Open the sample of unstained cells
      python_name: napari_fpm.widgets.contributions:cells
    - id: napari-fpm.bars
      title: Open the bar target sample
      python_name: napari_fpm.widgets.contributions:bars
    - id: napari-fpm.sparse
      title: Open the 37-LED sample
      python_name: napari_fpm.widgets.contributions:sparse
    - id: napari-fpm.noisy
      title: Open the noisy sample
      python_name: napari_fpm.widgets.contributions:noisy
    - id: napari-fpm.thick
      title: Open the thick sample
      python_name: napari_fpm.widgets.contributions:thick
    - id: napari-fpm.wide
      title: Open the wide-field sample
      python_name: napari_fpm.widgets.contributions:wide
  widgets:
    - command: napari-fpm.reconstruct
      display_name: Reconstruct
    - command: napari-fpm.measure
      display_name: Measure
    - command: napari-fpm.compare
      display_name: Compare
    - command: napari-fpm.simulate
      display_name: Simulate
    - command: napari-fpm.train
      display_name: Train
  readers:
    - command: napari-fpm.read
      # napari asks which reader to use for whatever two plugins claim, so no folders and no *.tif.
      # npe2 matches a pattern against the file's name, but against the whole path if that starts with a drive (C:).
      filename_patterns:
        - fpm.toml
        - '*[/\]fpm.toml'
        - "*fpm.tif"
        - "*fpm.tiff"
        - "*fpm.ome.tif"
        - "*fpm.ome.tiff"
        # fpm anywhere in a name. [!:] keeps out whole paths, where it could be in a folder's name.
        - "fpm*.tif"
        - "fpm*.tiff"
        - "?fpm*.tif"
        - "?fpm*.tiff"
        - "?[!:]*fpm*.tif"
        - "?[!:]*fpm*.tiff"
        - "*.mat"
        - "*.h5"
        - "*.hdf5"
  writers:
    - command: napari-fpm.write
      display_name: FPM result
      # npe2 puts writers of fewer layer types first, and gives the first any name without an ending.
      # With more types than napari's own writers, this one comes after them.
      layer_types: ["image+", "labels*", "points*", "shapes*", "vectors*", "tracks*"]
      # A plain .ome.tif here would take over the saving of every other image under that ending.
      filename_extensions: [".fpm.ome.tif", ".fpm.ome.zarr"]
  sample_data:
    - command: napari-fpm.tissue
      key: tissue
      display_name: Tissue (121 LEDs)
    - command: napari-fpm.cells
      key: cells
      display_name: Unstained cells (49 LEDs)
    - command: napari-fpm.bars
      key: bars
      display_name: Bar target (121 LEDs)
    - command: napari-fpm.sparse
      key: sparse
      display_name: Sparse (37 LEDs)
    - command: napari-fpm.noisy
      key: noisy
      display_name: Noisy (169 LEDs)
    - command: napari-fpm.thick
      key: thick
      display_name: Thick (49 LEDs)
    - command: napari-fpm.wide
      key: wide
      display_name: Wide field (81 LEDs)
