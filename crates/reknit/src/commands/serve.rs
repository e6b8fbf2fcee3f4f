//! `reknit serve`, which the Python package keeps running between its calls of `convert`.

use std::{io, sync::mpsc, thread, time::Duration};

use super::{Failed, Outcome};
use crate::{
    progress::Progress,
    report,
    served::{self, Request, Server},
};

/// A notebook may stay open for days, and should get the memory of the weights back.
const MAX_IDLE: Duration = Duration::from_secs(30 * 60);

pub(crate) fn run() -> Outcome {
    let (sender, lines) = mpsc::channel();
    thread::spawn(move || {
        let lines = io::stdin().lines().map_while(Result::ok).filter(|line| !line.is_empty());
        lines.for_each(|line| _ = sender.send(line));
        // With Python gone, a build would run on for nobody.
        std::process::exit(0);
    });
    let (mut server, progress) = (Server::default(), Progress::new(false, &|| false));
    while let Ok(line) = lines.recv_timeout(MAX_IDLE) {
        let request: Request = serde_json::from_str(&line).map_err(|_| Failed)?;
        report::print(&match request.job() {
            Ok(job) => {
                let build = server.build(job, request.writes, &progress).map_err(|_| Failed)?;
                server.answer(&build)
            }
            Err(message) => served::refusal(&message),
        })?;
    }
    Ok(())
}
