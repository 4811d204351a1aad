//! `accelmon manual`: the man page and shells' completions, both made from the flags' own help.

use crate::config::Common;
use crate::{Arguments, output};
use clap::{Arg, Args, Command, CommandFactory};
use clap_complete::Shell;
use clap_mangen::roff::{Roff, bold, italic, roman};
use std::process::ExitCode;

const FILES: [(&str, &str); 5] = [
    ("/etc/accelmon/config.toml", "The config file"),
    ("/etc/accelmon/plugins", "Plugins and their sidecars, which load without a restart"),
    ("/var/lib/accelmon", "Saved state, compiled plugins and undelivered batches"),
    ("/run/accelmon/control.sock", "The control socket"),
    ("/usr/share/doc/accelmon", "The whole manual"),
];

#[derive(clap::Args)]
pub struct Manual {
    /// Print completions for this shell, in place of the man page
    #[arg(long, value_name = "SHELL")]
    completions: Option<Shell>,
}

impl Manual {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut program = public_commands();
        let mut text = Vec::new();
        match self.completions {
            Some(shell) => clap_complete::generate(shell, &mut program, "accelmon", &mut text),
            None => man_page(program).to_writer(&mut text)?,
        }
        output::bytes(&text);
        Ok(ExitCode::SUCCESS)
    }
}

/// The command line without its hidden subcommands, which the completions would otherwise offer.
fn public_commands() -> Command {
    let all = Arguments::command();
    Command::new("accelmon")
        .version(env!("CARGO_PKG_VERSION"))
        .about(all.get_about().cloned().unwrap_or_default())
        .subcommands(all.get_subcommands().filter(|command| !command.is_hide_set()).cloned())
}

/// One page for all commands, with the flags that they share given once.
fn man_page(program: Command) -> Roff {
    let mut program = program.disable_help_subcommand(true);
    let mut shared = Common::augment_args(Command::new(""));
    program.build();
    shared.build();
    let mut page = Roff::new();
    page.control("TH", ["ACCELMON", "1", "\"\"", concat!("accelmon ", env!("CARGO_PKG_VERSION"))]);
    page.control("SH", ["NAME"]).text([roman(format!("accelmon - {}", plain(program.get_about())))]);
    page.control("SH", ["SYNOPSIS"]).text([bold("accelmon "), italic("command"), roman(" [options]")]);
    page.control("SH", ["COMMANDS"]);
    for command in program.get_subcommands() {
        describe_command(&mut page, command, &shared);
    }
    page.control("SH", ["SHARED OPTIONS"]).text([roman("The daemon and the commands that read from it take these.")]);
    for argument in shared.get_arguments() {
        describe_argument(&mut page, argument);
    }
    page.control("SH", ["FILES"]);
    for (path, what) in FILES {
        page.control("TP", []).text([italic(path)]).text([roman(what)]);
    }
    page
}

fn describe_command(page: &mut Roff, command: &Command, shared: &Command) {
    page.control("SS", command.get_bin_name()).text([roman(plain(command.get_about()))]);
    if let Some(more) = command.get_after_help() {
        page.control("PP", []).text([roman(more.to_string())]);
    }
    let is_own = |argument: &&Arg| shared.get_arguments().all(|other| other.get_long() != argument.get_long());
    for argument in command.get_arguments().filter(is_own) {
        describe_argument(page, argument);
    }
    for subcommand in command.get_subcommands() {
        describe_command(page, subcommand, shared);
    }
}

fn describe_argument(page: &mut Roff, argument: &Arg) {
    if argument.is_hide_set() {
        return;
    }
    let mut help = plain(argument.get_help());
    if argument.get_action().takes_values() {
        let choices = argument.get_possible_values().into_iter().map(|value| value.get_name().to_owned());
        help += &bracketed("one of", choices);
        help += &bracketed("default", argument.get_default_values().iter().map(|value| value.display()));
    }
    help += &bracketed("variable", argument.get_env().iter().map(|variable| variable.display()));
    let short = argument.get_short().map(|letter| format!("-{letter}, ")).unwrap_or_default();
    page.control("TP", []).text([bold(format!("{short}{argument}"))]).text([roman(help.trim_start())]);
}

fn bracketed(label: &str, values: impl Iterator<Item = impl ToString>) -> String {
    let values: Vec<_> = values.map(|value| value.to_string()).collect();
    if values.is_empty() { String::new() } else { format!(" [{label}: {}]", values.join(", ")) }
}

fn plain(text: Option<&impl ToString>) -> String {
    text.map(ToString::to_string).unwrap_or_default()
}
