"""Burns CPU in a known function until it is ended. The guest has almost no standard library."""


def spin():
    while True:
        sum(range(1000))


spin()
