name: napari-fpm
display_name: Fourier ptychography
categories: [Image Processing, IO]
contributions:
  commands:
    - id: napari-fpm.reconstruct
      title: Reconstruct intensity and phase
      python_name: napari_fpm.widgets.reconstruct:ReconstructWidget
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
    - id: napari-fpm.bars
      title: Open the bar target sample
      python_name: napari_fpm.widgets.contributions:bars
    - id: napari-fpm.sparse
      title: Open the 37-LED sample
      python_name: napari_fpm.widgets.contributions:sparse
    - id: napari-fpm.noisy
      title: Open the noisy sample
      python_name: napari_fpm.widgets.contributions:noisy
    - id: napari-fpm.wide
      title: Open the wide-field sample
      python_name: napari_fpm.widgets.contributions:wide
  widgets:
    - command: napari-fpm.reconstruct
      display_name: Reconstruct
    - command: napari-fpm.compare
      display_name: Compare
    - command: napari-fpm.simulate
      display_name: Simulate
    - command: napari-fpm.train
      display_name: Train
  readers:
    - command: napari-fpm.read
      # With *.tif here, napari would ask which reader to use for every TIFF.
      filename_patterns: ["fpm.toml", "*fpm*.tif", "*fpm*.tiff", "*.mat", "*.h5", "*.hdf5"]
      accepts_directories: true
  writers:
    - command: napari-fpm.write
      display_name: FPM result
      layer_types: ["image+"]
      # A plain .ome.tif here would take over the saving of every other image under that ending.
      filename_extensions: [".fpm.ome.tif", ".fpm.ome.zarr"]
  sample_data:
    - command: napari-fpm.tissue
      key: tissue
      display_name: Tissue (121 LEDs)
    - command: napari-fpm.bars
      key: bars
      display_name: Bar target (121 LEDs)
    - command: napari-fpm.sparse
      key: sparse
      display_name: Sparse (37 LEDs)
    - command: napari-fpm.noisy
      key: noisy
      display_name: Noisy (169 LEDs)
    - command: napari-fpm.wide
      key: wide
      display_name: Wide field (81 LEDs)
