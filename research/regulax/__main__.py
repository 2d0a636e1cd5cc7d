from regulax.cli.start import start

start()
