def recall(*a):
    return None


class Tuning: ...
