"""The parts of the Compare widget: its state, its hold on the viewer, and its panels."""
