//! One line on a terminal that says what long work is being done. It goes when it is dropped.

use std::io::IsTerminal;

pub struct Progress;

impl Progress {
    pub fn of(work: &str) -> Self {
        let progress = Self;
        progress.say(&format!("{work}..."));
        progress
    }

    pub fn say(&self, line: &str) {
        if std::io::stderr().is_terminal() {
            eprint!("\r\x1b[K{line}");
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.say("");
    }
}
