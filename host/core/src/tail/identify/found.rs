//! A file that is not a track, and a first look into it.

use std::io;
use std::sync::Arc;

use crate::disk::{Disk, File, Stat};
use crate::store::state::Mark;
use crate::tail::content::{Content, Format, is_tar};
use crate::tail::track::Location;

pub struct Found {
    pub location: Location,
    pub stat: Stat,
    pub claim: Claim,
}

/// Why a file is of interest.
pub enum Claim {
    /// A pattern of this source matches it.
    Matched(u16),
    /// Its name is a rotated form of `home`, which matches. It is `wanted` if it is a life of
    /// `home` that came and went unseen.
    Sibling { source: u16, home: Box<Location>, wanted: bool },
    /// It can only continue a lost track.
    Stray,
}

impl Claim {
    pub fn is_wanted(&self) -> bool {
        matches!(self, Claim::Matched(_) | Claim::Sibling { wanted: true, .. })
    }
}

pub struct Sample {
    pub content: Content,
    pub format: Format,
    /// Of the content, so decompressed.
    pub head: Vec<u8>,
    /// It is in gzip format, or is still empty and has the name for that.
    pub is_gzip: bool,
}

impl Found {
    /// Fails as not found if another file has taken its name since.
    pub fn open(&self, disk: &dyn Disk) -> io::Result<Arc<dyn File>> {
        let file = disk.open(&self.location.path())?;
        if file.stat()?.id == self.stat.id { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    pub fn sample(&self, disk: &dyn Disk) -> io::Result<Sample> {
        let mut content = Content::new(self.open(disk)?, false);
        let mut head = content.head()?;
        let mut format = Format::of(&head);
        match format {
            Format::Gzip => {
                content = Content::new(content.file().clone(), true);
                head = content.head()?;
                if is_tar(&head) {
                    format = Format::Other("tar");
                }
            }
            Format::Blank => head.clear(),
            _ => {}
        }
        let is_gzip = format == Format::Gzip || (format == Format::Blank && self.location.text().ends_with(".gz"));
        Ok(Sample { content, format, head, is_gzip })
    }
}

impl Sample {
    pub fn compressed_end(&self) -> io::Result<Option<Mark>> {
        (self.format == Format::Gzip).then(|| Content::new(self.content.file().clone(), false).end()).transpose()
    }
}
