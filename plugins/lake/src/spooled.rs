//! A record in the spool: its length, its time and its bytes. The spool lasts for one attempt only.

use edgebus_sdk::objects::Spool;

const HEAD_BYTES: usize = size_of::<u32>() + size_of::<i64>();

#[derive(Clone, Copy)]
pub struct Spooled<'a> {
    pub time_us: i64,
    pub bytes: &'a [u8],
}

impl Spooled<'_> {
    /// What it takes in the spool.
    pub fn size(&self) -> u64 {
        (HEAD_BYTES + self.bytes.len()) as u64
    }

    #[inline]
    pub fn push_to(&self, piece: &mut Vec<u8>) {
        piece.extend_from_slice(&(self.bytes.len() as u32).to_le_bytes());
        piece.extend_from_slice(&self.time_us.to_le_bytes());
        piece.extend_from_slice(self.bytes);
    }
}

/// Reads the group that the spool is at.
#[derive(Default)]
pub struct Reader {
    piece: Vec<u8>,
    at: usize,
}

impl Reader {
    /// The next record, which has to exist.
    #[inline]
    pub fn peek(&mut self, spool: &mut Spool) -> Result<Spooled<'_>, String> {
        if self.at == self.piece.len() {
            *self = Reader::default();
            self.piece = spool.read()?.unwrap_or_default();
        }
        let record = || {
            let (length, rest) = self.piece[self.at..].split_first_chunk()?;
            let (time, rest) = rest.split_first_chunk()?;
            Some(Spooled {
                time_us: i64::from_le_bytes(*time),
                bytes: rest.get(..u32::from_le_bytes(*length) as usize)?,
            })
        };
        record().ok_or_else(|| "the spool gives back less than was put in".to_owned())
    }

    pub fn advance(&mut self, size: u64) {
        self.at += size as usize;
    }
}
