"""One server as several processes, behind one port."""
