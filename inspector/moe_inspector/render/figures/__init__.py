"""Plotly figures. They set no background and no text colour, so that they suit a light or a dark page."""
