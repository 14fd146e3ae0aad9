"""What every long command needs: its folder, its processes and its console."""
