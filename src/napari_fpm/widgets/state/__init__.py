"""What several widgets know and do, apart from how they look. Views read these objects and follow their signals."""
