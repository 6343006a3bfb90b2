"""Result tables to one HTML file and its figures."""
