//! The `clustergate` command.

mod cli;

use std::process::ExitCode;

use clap::Parser;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    cli::Command::parse().run().unwrap_or_else(|error| {
        cli::print_error(&error.to_string());
        ExitCode::from(2)
    })
}
