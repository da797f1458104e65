"""`genlearn predict`."""

from genlearn.cli.options import (
    Data,
    FileOptions,
    Keep,
    LossFile,
    ModelFile,
    Output,
    Priors,
    Threads,
)

ORDER = 20


def predict(
    model_file: ModelFile,
    data: Data,
    *,
    loss: LossFile = None,
    priors: Priors = None,
    keep: Keep = None,
    output: Output = None,
    threads: Threads = None,
    files: FileOptions,
) -> None:
    """Decide each row at least expected loss.

    Writes the columns decision, expected_loss and one p_<class> for each class.
    """
    from genlearn.cli.answers import decided
    from genlearn.cli.inputs import batches, read_loss
    from genlearn.cli.outputs import after_kept, write_rows
    from genlearn.cli.values import class_shares
    from genlearn.queries.rows import Rows
    from genlearn.storage.file import read_model

    model = read_model(model_file).model.deciding_by(class_shares(priors), read_loss(loss))
    frames = batches(data, files, model.schema, keep)
    write_rows((after_kept(decided(Rows(model, f, threads)), f, keep) for f in frames), output)
