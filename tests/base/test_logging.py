import evergraph.v1 as tf
from evergraph.base import logging


def test_levels_and_repeats(capsys):
    before = logging.get_logger().level
    logging.set_verbosity(logging.INFO)
    logging.debug("hidden")
    for step in range(3):
        logging.log_every_n(logging.INFO, "every %d", 2, step)
        logging.log_first_n(logging.WARN, "first %d", 1, step)
    logging.set_verbosity(before)
    assert capsys.readouterr().err.splitlines() == [
        "INFO:tensorflow:every 0",
        "WARNING:tensorflow:first 0",
        "INFO:tensorflow:every 2",
    ]


def test_the_logger_is_where_programs_of_1_4_found_it():
    assert tf.logging._logger is tf.get_logger()
