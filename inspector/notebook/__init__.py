"""The magics, the widget and the sidebar's comm."""
