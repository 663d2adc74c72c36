import click
from click.shell_completion import get_completion_class


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "fish", "zsh"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the script that makes a shell complete commands and flags.

    \b
    Example, for ~/.bashrc:
      eval "$(offtrace completion bash)"
    """
    completion = get_completion_class(shell)
    assert completion
    print(completion(context.find_root().command, {}, "offtrace", "_OFFTRACE_COMPLETE").source())
