import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from rbfjax.neural import input_compression, moving_window, narx

RNG = np.random.default_rng(0)
U = np.repeat(RNG.uniform(-1, 1, 200), 3)
CLEAN = lfilter([0, 0.3], [1, -0.8], np.sin(2.5 * U))
NOISY = CLEAN + 0.15 * RNG.normal(size=600)
SIGNALS = pd.DataFrame(RNG.uniform(-1, 1, (300, 2)), columns=["feed", "heat"])
RESPONSE = lfilter([0, 0.5, 0.3, 0.2], 1, SIGNALS["feed"]) ** 2 + SIGNALS["heat"].to_numpy()


def rmse(a, b):
    return np.sqrt(np.mean((a - b) ** 2))


def recurrent(**settings):
    return narx(U[:400], NOISY[:400], 1, [1], 4, "sigmoid", ridge=0.003, n_starts=1, **settings)


@pytest.fixture(scope="module")
def model():
    return recurrent()


def test_records_out_of_step_and_masks_are_refused(model):
    u = pd.Series(U, pd.date_range("2020", periods=600))
    with pytest.raises(ValueError, match="oldest to the newest"):
        moving_window(u[::-1], NOISY)
    with pytest.raises(ValueError, match="different dates"):
        model.predict(u, u[100:])
    with pytest.raises(ValueError, match="mask"):
        input_compression(SIGNALS, RESPONSE, [[True, False]])


def test_training_through_the_rollout_undoes_the_bias_of_noise(model):
    rollout, one_step = (rmse(m.simulate(U, NOISY)[400:], CLEAN[400:]) for m in (model, recurrent(horizon=1)))
    assert rollout < min(0.06, 0.5 * one_step)


def test_feedback_equals_a_loop_by_hand(model):
    measured = np.where(np.arange(30) % 7 == 3, np.nan, NOISY[:30])
    inputs, network, back = model.chain.stages
    expected, last = [np.nan], measured[0]
    for t in range(1, 50):
        row = np.r_[back.inverse(last), inputs(U[t - 1])]
        hidden = 1 / (1 + np.exp(-row @ network.weights[0] - network.biases[0]))
        expected.append(back(hidden @ network.weights[1] + network.biases[1] + row @ network.skip)[0])
        last = measured[t] if t < 30 and not np.isnan(measured[t]) else expected[-1]
    np.testing.assert_allclose(model.predict(U[:50], measured), expected)


def test_a_free_run_sees_no_later_output(model):
    np.testing.assert_array_equal(model.simulate(U, NOISY), model.simulate(U, NOISY[:1]))
    with pytest.raises(ValueError, match="at least the first 1"):
        model.predict(U)
    with pytest.raises(ValueError, match="NaN at row 0"):
        model.simulate(U, [np.nan])


def test_compressed_windows_line_up_with_their_times():
    lags = {"feed": [1, 2, 3], "heat": 1}
    model = moving_window(SIGNALS[:203], RESPONSE[:203], lags, 4, n_components=1)
    predicted = model.predict(SIGNALS[["heat", "feed"]])
    assert np.isnan(predicted).nonzero()[0].tolist() == [0, 1, 2]
    assert rmse(predicted[203:], RESPONSE[203:]) < 0.02
    assert np.isnan(model.predict(SIGNALS[:2])).tolist() == [True, True]
    np.testing.assert_allclose(model.pure_form()(SIGNALS.to_numpy()), predicted[3:], atol=1e-4)


def test_a_group_is_compressed_to_what_the_target_needs_rather_than_its_largest_variance():
    x = np.random.default_rng(1).uniform(-1, 1, (300, 4))
    x[:, 1] = 0.8 * x[:, 0] + 0.2 * x[:, 1]
    y = np.sin(2 * x[:, 2]) + x[:, 3]
    model = input_compression(pd.DataFrame(x[:200], columns=list("abcd")), y[:200], [["a", "b", "c"]], 1, 4)
    assert rmse(model.predict(x[200:]), y[200:]) < 0.02
    assert len(model.network.weights[0]) == 2


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: narx(U, NOISY, output_lags=[0, 1]), "at least 1"),
        (lambda: narx(U, NOISY, output_lags=0), "moving_window"),
        (lambda: narx(U[:3], NOISY[:3]), "number of times"),
        (lambda: narx(U, NOISY, units="gauss"), "one of"),
        (lambda: moving_window(SIGNALS, RESPONSE, {"flow": 3}), "'feed', 'heat'"),
        (lambda: moving_window(SIGNALS, RESPONSE, [-1]), "at least 0"),
        (lambda: input_compression(SIGNALS, RESPONSE, ["feed", "heat"]), "each group"),
    ],
)
def test_bad_settings_are_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
