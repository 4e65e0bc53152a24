//! The protocol's primitive types. Integers are big-endian.

use crate::{Code, Failure, Partition};

/// Appends to a request.
pub trait Put {
    fn raw(&mut self, bytes: &[u8]) -> &mut Self;

    fn i8(&mut self, value: i8) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    fn i16(&mut self, value: i16) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    fn i32(&mut self, value: i32) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    fn i64(&mut self, value: i64) -> &mut Self {
        self.raw(&value.to_be_bytes())
    }

    fn string(&mut self, text: &str) -> &mut Self {
        self.i16(text.len() as i16).raw(text.as_bytes())
    }

    fn bytes(&mut self, bytes: &[u8]) -> &mut Self {
        self.i32(bytes.len() as i32).raw(bytes)
    }

    fn array<T>(&mut self, items: impl ExactSizeIterator<Item = T>, mut put: impl FnMut(&mut Self, T)) -> &mut Self {
        self.i32(items.len() as i32);
        items.for_each(|item| put(self, item));
        self
    }

    /// An array of topics with an array of partitions each, in the order of `items`. `put` adds what
    /// follows a partition's index.
    fn partitions<T>(&mut self, items: &[(&Partition, T)], mut put: impl FnMut(&mut Self, &T)) -> &mut Self {
        let topics: Vec<_> = items.chunk_by(|one, next| one.0.topic == next.0.topic).collect();
        self.array(topics.into_iter(), |out, items| {
            out.string(&items[0].0.topic).array(items.iter(), |out, (partition, item)| {
                put(out.i32(partition.index), item);
            });
        })
    }
}

impl Put for Vec<u8> {
    #[inline]
    fn raw(&mut self, bytes: &[u8]) -> &mut Self {
        self.extend_from_slice(bytes);
        self
    }
}

/// Reads from a response. No length in it is trusted with an allocation.
pub trait Get {
    /// The next `count` bytes.
    fn raw(&mut self, count: usize) -> Result<&[u8], Failure>;

    fn fixed<const N: usize>(&mut self) -> Result<[u8; N], Failure> {
        Ok(self.raw(N)?.try_into().expect("`raw` gives as many bytes as it is asked for"))
    }

    fn i16(&mut self) -> Result<i16, Failure> {
        self.fixed().map(i16::from_be_bytes)
    }

    fn i32(&mut self) -> Result<i32, Failure> {
        self.fixed().map(i32::from_be_bytes)
    }

    fn i64(&mut self) -> Result<i64, Failure> {
        self.fixed().map(i64::from_be_bytes)
    }

    fn code(&mut self) -> Result<Code, Failure> {
        self.i16().map(Code)
    }

    /// The length of an array or of bytes. Null counts as none.
    fn count(&mut self) -> Result<usize, Failure> {
        Ok(self.i32()?.max(0) as usize)
    }

    /// Null counts as empty.
    fn string(&mut self) -> Result<String, Failure> {
        let length = self.i16()?.max(0) as usize;
        Ok(String::from_utf8_lossy(self.raw(length)?).into_owned())
    }

    fn bytes(&mut self) -> Result<&[u8], Failure> {
        let length = self.count()?;
        self.raw(length)
    }

    fn array<T>(&mut self, mut get: impl FnMut(&mut Self) -> Result<T, Failure>) -> Result<Vec<T>, Failure> {
        (0..self.count()?).map(|_| get(self)).collect()
    }

    /// The counterpart of [`Put::partitions`].
    fn partitions<T>(
        &mut self,
        mut get: impl FnMut(&mut Self) -> Result<T, Failure>,
    ) -> Result<Vec<(Partition, T)>, Failure> {
        let mut items = Vec::new();
        for _ in 0..self.count()? {
            let topic = self.string()?;
            for _ in 0..self.count()? {
                items.push((Partition::new(&topic, self.i32()?), get(self)?));
            }
        }
        Ok(items)
    }
}

impl Get for &[u8] {
    #[inline]
    fn raw(&mut self, count: usize) -> Result<&[u8], Failure> {
        self.split_off(..count).ok_or_else(Failure::malformed)
    }
}
