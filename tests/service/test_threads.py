import torch

from hemostream import api


def test_a_models_commands_compute_with_the_threads_given(cohort, tmp_path):
    seen = []

    def progress(done, total):
        seen.append(torch.get_num_threads())

    api.update(tmp_path, cohort.folder, api.UpdateSettings(method="lda", threads=2), progress)
    api.predict(tmp_path, cohort.folder, settings=api.PredictSettings(threads=3), progress=progress)
    assert list(dict.fromkeys(seen)) == [2, 3]
    assert torch.get_num_threads() == 1
