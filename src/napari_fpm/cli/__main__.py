from napari_fpm.cli import app

app(prog_name="napari-fpm")
